"""Ways to move the values between two backups."""
