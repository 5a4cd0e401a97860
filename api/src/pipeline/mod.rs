//! The HelmPipeline resource, and its meaning as HelmCharts in order.

mod defaults;
mod for_each;
mod membership;
mod resource;
mod steps;
#[cfg(test)]
mod tests;

pub use defaults::Defaults;
pub use for_each::{ForEach, MOST_MEMBERS, Member, MemberKind};
pub use membership::{Given, Membership, plan_of_all};
pub use resource::{HelmPipeline, HelmPipelineSpec, RemovedStep, StepSpec, step_chart_name};
pub use steps::{PipelineError, Step, assign_members, keeps_release};
