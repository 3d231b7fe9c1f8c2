"""One trial, the order of many, and the engines that carry them out."""
