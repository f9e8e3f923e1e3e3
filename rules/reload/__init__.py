"""When a workload must roll because its ConfigMaps or Secrets changed."""
