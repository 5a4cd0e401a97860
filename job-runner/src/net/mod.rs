//! HTTP to chart repositories and registries, and the credentials that go with it.

pub mod credentials;
pub mod http;

pub use credentials::{Credentials, TOKEN_USER, read_identity};
