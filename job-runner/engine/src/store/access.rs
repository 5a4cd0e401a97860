//! The right to write job-runner's own objects.

/// Only the store can make one, and it reaches nothing of a release's.
pub(crate) struct StoreAccess(());

impl StoreAccess {
    pub(super) fn grant() -> Self {
        Self(())
    }
}
