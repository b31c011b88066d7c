"""What a bundle may say of its contributors."""
