"""Message records and settings. Imports nothing else of gapmend."""
