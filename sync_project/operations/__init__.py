"""What can be asked of a sync without running it: check, status, health, verify and remove."""
