"""The outputs of separated audio. Asking for any of them turns separation on."""
