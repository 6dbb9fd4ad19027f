"""From a YAML file to a validated spec to cases."""
