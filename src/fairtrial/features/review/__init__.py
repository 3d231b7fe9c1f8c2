"""`fairtrial review` and `fairtrial judge`: opinions on patches, from people or a model."""
