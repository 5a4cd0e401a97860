//! Pairing the documents of two renders, to mark what a plan's chart generates.

use std::collections::{HashMap, VecDeque};

use super::{Deed, Plan, generated::content_of};
use crate::formats::manifest::Document;

impl Plan {
    /// Marks what differs in another render of the listed documents. One whose name is generated is known by its place
    /// among those of its kind.
    pub fn mark_generated(&mut self, first: &[Document], second: &[Document]) {
        let identity = |document: &Document| (document.id(""), document.is_hook());
        let class = |document: &Document| (document.kind().to_owned(), document.is_hook());
        let mut namesakes = HashMap::<_, VecDeque<_>>::new();
        for (index, document) in second.iter().enumerate() {
            namesakes.entry(identity(document)).or_default().push_back(index);
        }
        let namesake = |document| namesakes.get_mut(&identity(document))?.pop_front();
        let partners: Vec<_> = first.iter().map(namesake).collect();
        let mut left: Vec<_> = namesakes.into_values().flatten().collect();
        left.sort_unstable();
        let mut renamed = HashMap::<_, VecDeque<_>>::new();
        for index in left {
            renamed.entry(class(&second[index])).or_default().push_back(index);
        }

        let mut items = HashMap::<_, VecDeque<_>>::new();
        for item in self.items.iter_mut().filter(|item| item.deed != Some(Deed::Delete)) {
            items
                .entry((item.id.kind.clone(), item.id.name.clone(), item.is_hook))
                .or_default()
                .push_back(item);
        }
        for (document, partner) in first.iter().zip(partners) {
            let key = (document.kind().to_owned(), document.name().to_owned(), document.is_hook());
            let item = items.get_mut(&key).and_then(VecDeque::pop_front);
            let partner = partner.or_else(|| renamed.get_mut(&class(document))?.pop_front());
            if let Some((item, partner)) = item.zip(partner) {
                item.generated.add_differences(&content_of(document), &content_of(&second[partner]));
            }
        }
    }
}
