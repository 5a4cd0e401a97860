//! JSON pointers as text.

use jsonptr::Token;

/// One step further.
pub fn child(parent: &str, key: &str) -> String {
    format!("{parent}/{}", Token::new(key).encoded())
}

/// The keys and indexes along a pointer. A step with a `~` that escapes nothing stands for itself.
pub fn steps(pointer: &str) -> Vec<String> {
    let decoded = |step| Token::from_encoded(step).map_or(step.into(), |token| token.decoded().into_owned());
    pointer.split('/').skip(1).map(decoded).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_is_one_step() {
        for key in ["a/b", "~1", "~", "", "é"] {
            assert_eq!(steps(&child("/top", key)), ["top", key]);
        }
        assert_eq!(steps("/a~b/~"), ["a~b", "~"]);
    }
}
