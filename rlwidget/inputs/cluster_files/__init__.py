"""Clusters as SLURM, KubeRay and Ray's autoscaler describe them."""
