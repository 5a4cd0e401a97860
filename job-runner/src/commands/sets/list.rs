//! The list that a set keeps of its members, in a Secret at home.

use job_runner_core::{Result, api_error::ApiResult};
use job_runner_engine::{cluster::Reader, input::Set, store::StoredList};

use super::member::{self, Member};

fn list(set: &Set) -> StoredList {
    match set {
        Set::Pipeline(key) => StoredList::of_steps(key),
        Set::Inventory(key) => StoredList::of_inventory(key),
    }
}

pub async fn read(cluster: &Reader, set: &Set) -> ApiResult<Vec<Member>> {
    Ok(member::from_words(&list(set).read(cluster).await?.entries.unwrap_or_default()))
}

async fn update(cluster: &Reader, set: &Set, change: impl Fn(Vec<Member>) -> Vec<Member>) -> Result<()> {
    let in_words = |words: Option<Vec<String>>| {
        let members = change(member::from_words(&words.unwrap_or_default()));
        Some(member::into_words(members)).filter(|all| !all.is_empty())
    };
    list(set).update(cluster, in_words).await
}

/// See [`member::merged`].
pub async fn record(cluster: &Reader, set: &Set, chosen: Vec<Member>, is_whole: bool) -> Result<()> {
    update(cluster, set, |listed| member::merged(listed, chosen.clone(), is_whole)).await
}

pub async fn forget(cluster: &Reader, set: &Set, releases: &[String]) -> Result<()> {
    update(cluster, set, |listed| {
        listed.into_iter().filter(|member| !releases.contains(&member.release)).collect()
    })
    .await
}
