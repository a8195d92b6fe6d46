"""One module for each agent framework. Nothing is imported here, since every framework is an optional extra."""
