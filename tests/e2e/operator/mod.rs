//! The operator, running as a pod.
