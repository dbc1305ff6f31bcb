"""What all families that turn a command into a sequence share."""
