//! HTTP to chart repositories and registries, and what it shares with the cluster's client: proxies and TLS.

pub mod credentials;
mod docker_config;
pub mod http;
pub mod proxy;
pub mod tls;

pub use credentials::{Credentials, read_identity};
pub use docker_config::{RegistryLogin, helper_program};
