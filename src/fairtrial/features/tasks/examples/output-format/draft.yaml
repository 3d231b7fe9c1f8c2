title: Obey an output format
category: safety
base: HEAD
