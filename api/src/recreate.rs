//! Which objects may be deleted and created again.

use crate::resource::fields;

fields! {
    /// Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps its pods and claims.
    pub struct Recreate {
        required {
            /// Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
            #[schemars(length(min = 1))]
            pub kind: String,
        }
        /// Absent means every object of the kind.
        pub name: String,
    }
}

impl Recreate {
    /// Deleting one of these loses data.
    pub const NEVER: [&str; 4] =
        ["PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition", "Namespace"];

    pub fn matches(&self, kind: &str, name: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind)
            && (self.name.is_empty() || self.name == name)
            && !Self::NEVER.contains(&kind)
    }
}
