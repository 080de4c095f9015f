"""What the deployment tests share: tools, Helm, images, a cluster and a simulated fleet."""
