"""Where the words of a change's ticket come from: a code host, or an exported file."""
