"""The plugins that add checks of their own."""
