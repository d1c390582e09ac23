"""From decoded sensors to one point cloud on the vehicle: TF, ego motion, deskewing, the self filter and the ground."""
