"""The asset checks of synced tables."""
