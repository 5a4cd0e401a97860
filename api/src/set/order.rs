//! Putting members after what they need.

use std::collections::HashMap;

/// For each member, the indexes of those that it needs. A need that names no member is left out.
pub(super) fn resolve<'a>(
    keys: impl Iterator<Item = &'a str>,
    needs: impl Iterator<Item = &'a [String]>,
) -> Vec<Vec<usize>> {
    let mut by_key = HashMap::<_, Vec<_>>::new();
    for (index, key) in keys.enumerate() {
        by_key.entry(key).or_default().push(index);
    }
    let indexes = |needs: &[String]| {
        needs.iter().filter_map(|need| by_key.get(need.as_str())).flatten().copied().collect()
    };
    needs.map(indexes).collect()
}

pub(super) struct Sorted {
    /// Every index. The need that closes a cycle is passed over.
    pub order: Vec<usize>,
    /// The first cycle, with its first member repeated at the end.
    pub cycle: Option<Vec<usize>>,
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    /// At this depth of the path.
    Open(usize),
    Done,
}

/// Depth first, with a path of its own so that a long chain cannot overflow the stack.
pub(super) fn sort(needs: &[Vec<usize>]) -> Sorted {
    let mut sorted = Sorted { order: Vec::new(), cycle: None };
    let mut visits = vec![Visit::NotYet; needs.len()];
    for first in 0..needs.len() {
        if !matches!(visits[first], Visit::NotYet) {
            continue;
        }
        visits[first] = Visit::Open(0);
        let mut path = vec![(first, needs[first].iter())];
        while let Some((member, unvisited)) = path.last_mut() {
            let Some(&need) = unvisited.next() else {
                visits[*member] = Visit::Done;
                sorted.order.push(*member);
                path.pop();
                continue;
            };
            match visits[need] {
                Visit::NotYet => {
                    visits[need] = Visit::Open(path.len());
                    path.push((need, needs[need].iter()));
                }
                Visit::Open(depth) if sorted.cycle.is_none() => {
                    sorted.cycle =
                        Some(path[depth..].iter().map(|(member, _)| *member).chain([need]).collect());
                }
                Visit::Open(_) | Visit::Done => {}
            }
        }
    }
    sorted
}

/// The items as given, except that each follows those it needs. A need that names no item is met.
/// `Err` holds the names round a cycle, with the first repeated at the end.
pub fn by_needs<T>(
    items: Vec<T>,
    name: impl Fn(&T) -> String,
    needs: impl Fn(&T) -> &[String],
) -> Result<Vec<T>, Vec<String>> {
    let names: Vec<_> = items.iter().map(name).collect();
    let Sorted { order, cycle } = sort(&resolve(names.iter().map(String::as_str), items.iter().map(needs)));
    if let Some(cycle) = cycle {
        return Err(cycle.into_iter().map(|index| names[index].clone()).collect());
    }
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| items[index].take()).collect())
}
