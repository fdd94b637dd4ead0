"""What several plugins that use the network share."""
