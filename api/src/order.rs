//! Putting things after what they need.

/// The items as given, except that each follows those it needs. A need that names no item is met.
/// `Err` holds the names round a cycle, with the first repeated at the end.
pub fn by_needs<T>(
    items: Vec<T>,
    name: impl Fn(&T) -> String,
    needs: impl Fn(&T) -> &[String],
) -> Result<Vec<T>, Vec<String>> {
    let mut waiting: Vec<_> = items.into_iter().map(|item| (name(&item), item)).collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        // Follow unmet needs from the first item, to one that can go next or round a cycle.
        let mut trail = vec![0];
        let mut at = 0;
        let position = |need: &String| waiting.iter().position(|(name, _)| name == need);
        while let Some(next) = needs(&waiting[at].1).iter().find_map(position) {
            if let Some(start) = trail.iter().position(|seen| *seen == next) {
                return Err(trail[start..]
                    .iter()
                    .chain([&next])
                    .map(|index| waiting[*index].0.clone())
                    .collect());
            }
            trail.push(next);
            at = next;
        }
        ordered.push(waiting.remove(at).1);
    }
    Ok(ordered)
}
