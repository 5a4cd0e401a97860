//! Status of both resources. Every field is optional, so that older shapes still read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    report::{ChartInfo, ReleaseInfo},
    resource::fields,
};

fields! {
    pub struct HelmChartStatus {
        pub observed_generation: i64,
        pub conditions: Vec<Condition>,
        /// PENDING, RUNNING, FAILED or SUCCEEDED.
        pub phase: String,
        pub is_ready: Option<bool>,
        pub last_ready_generation: i64,
        pub release: Option<ReleaseInfo>,
        pub chart: Option<ChartInfo>,
        pub job_name: String,
    }
}

fields! {
    pub struct HelmPipelineStatus {
        pub observed_generation: i64,
        pub conditions: Vec<Condition>,
        /// PENDING, RUNNING, FAILED or SUCCEEDED.
        pub phase: String,
        pub is_ready: Option<bool>,
        pub last_ready_generation: i64,
        pub steps: Vec<StepStatus>,
    }
}

fields! {
    pub struct StepStatus {
        pub name: String,
        pub helm_chart: String,
        pub phase: String,
        pub revision: u32,
        pub message: String,
    }
}
