//! Which objects of a namespace have a Warning Event. Any search of Events costs the API server as much as the namespace
//! has of them, so the runs of a burst share one.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{sync::OnceCell, time::Instant};

const LIFETIME: Duration = Duration::from_secs(3);

/// Their UIDs. `None` if there are too many to list, so that any object may be among them.
pub type Uids = Option<HashSet<String>>;

struct Search {
    began: Instant,
    found: OnceCell<Uids>,
}

#[derive(Default)]
pub struct Warned(Mutex<HashMap<String, Arc<Search>>>);

impl Warned {
    /// A "no" may be a moment old. `search` is awaited only if the namespace has had none lately.
    pub async fn may_have<E>(
        &self,
        namespace: &str,
        uid: &str,
        search: impl Future<Output = Result<Uids, E>>,
    ) -> Result<bool, E> {
        let recent = {
            let mut all = self.0.lock().unwrap();
            all.retain(|_, it| it.began.elapsed() < LIFETIME);
            let new = || Arc::new(Search { began: Instant::now(), found: OnceCell::new() });
            all.entry(namespace.into()).or_insert_with(new).clone()
        };
        Ok(recent.found.get_or_try_init(|| search).await?.as_ref().is_none_or(|uids| uids.contains(uid)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_search_answers_for_its_namespace_for_a_moment_unless_it_fails() {
        let warned = Warned::default();
        let finding = async |uid: &str| Ok::<_, ()>(Some([uid.into()].into()));
        assert_eq!(warned.may_have("a", "pod", async { Err(()) }).await, Err(()));
        assert_eq!(warned.may_have("a", "pod", finding("pod")).await, Ok(true));
        assert_eq!(warned.may_have("a", "job", finding("job")).await, Ok(false));
        assert_eq!(warned.may_have("b", "job", async { Ok::<_, ()>(None) }).await, Ok(true));
        tokio::time::advance(LIFETIME).await;
        assert_eq!(warned.may_have("a", "job", finding("job")).await, Ok(true));
    }
}
