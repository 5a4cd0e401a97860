pub(super) mod crd_safety;
pub(super) mod owner;
