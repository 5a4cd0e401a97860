//! The list that a set keeps of its members, in a Secret at home.

use super::member::{self, Member};
use crate::{
    Result,
    cluster::{ApiResult, Cluster},
    input::Set,
    release::{self, Shelf},
};

fn shelf(set: &Set) -> Shelf {
    match set {
        Set::Pipeline(key) => Shelf::of_steps(key),
        Set::Inventory(key) => Shelf::of_inventory(key),
    }
}

pub async fn read(cluster: &Cluster, set: &Set) -> ApiResult<Vec<Member>> {
    Ok(member::from_words(&shelf(set).read(cluster).await?.entries.unwrap_or_default()))
}

async fn revise(cluster: &Cluster, set: &Set, change: impl Fn(Vec<Member>) -> Vec<Member>) -> Result<()> {
    let in_words = |words: Option<Vec<String>>| {
        let members = change(member::from_words(&words.unwrap_or_default()));
        Some(member::into_words(members)).filter(|all| !all.is_empty())
    };
    release::revise(cluster, &shelf(set), in_words).await
}

/// See [`member::merged`].
pub async fn record(cluster: &Cluster, set: &Set, chosen: Vec<Member>, is_whole: bool) -> Result<()> {
    revise(cluster, set, |listed| member::merged(listed, chosen.clone(), is_whole)).await
}

pub async fn forget(cluster: &Cluster, set: &Set, releases: &[String]) -> Result<()> {
    revise(cluster, set, |listed| {
        listed.into_iter().filter(|member| !releases.contains(&member.release)).collect()
    })
    .await
}
