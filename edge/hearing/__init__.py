"""From blocks to votes: channels, their health, and each array's listener."""
