"""`mine --conversations`: tasks whose prompts are what people really asked their agents."""
