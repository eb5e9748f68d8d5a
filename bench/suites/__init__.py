"""One module for each suite. It defines rows(settings), and may define prepare(rows, settings) to make its files."""
