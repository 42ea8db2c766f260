"""Reading logs back, into pictures and tables."""
