"""What the commands share: their options, reading input, connecting, and printing."""
