//! What the end-to-end tests and benchmarks stand on: a real cluster, real programs, charts and servers.
//!
//! `tests/run` provides the cluster and the `E2E_*` variables. Everything here panics on failure.

mod chart;
mod cluster;
mod command;
mod front;
mod git;
mod lock;
mod operator;
mod proxy;
mod relay;
mod requests;
mod server;
mod wait;

pub use chart::*;
pub use cluster::*;
pub use command::*;
pub use front::*;
pub use git::*;
pub use lock::*;
pub use operator::*;
pub use proxy::*;
pub use relay::*;
pub use requests::*;
pub use server::*;
pub use wait::*;

/// A variable that `tests/run` sets.
pub fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with `make test`"))
}

pub fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A path in the checkout.
pub fn project_path(path: &str) -> String {
    format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))
}

fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: std::sync::LazyLock<tokio::runtime::Runtime> =
        std::sync::LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    &RUNTIME
}

/// Asserts that a text holds each of the parts.
#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "`{}` is not in:\n{text}", $part);)+
    }};
}

/// Makes two tests, `NAME::helm3` and `NAME::helm4`, of each function.
#[macro_export]
macro_rules! on_both_helms {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn helm3() {
                super::$name($crate::Helm::V3);
            }
            #[test]
            fn helm4() {
                super::$name($crate::Helm::V4);
            }
        }
    )+};
}
