"""The base net, its heads and components, and the class hierarchy."""
