//! The right to change a release.

/// Asked for by all that writes to a cluster, or starts a program that does. Only a transaction can make one.
pub(crate) struct WriteAccess(());

impl WriteAccess {
    pub(super) fn grant() -> Self {
        Self(())
    }
}
