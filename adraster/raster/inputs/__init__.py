"""What an input holds: files, patterns and arrays, and which of their pixels are valid."""
