//! serde_json refuses a whole answer in which any map starts with [`RESERVED_KEY`], and anyone can write that key.
//! So its last letter is changed as the answer arrives. A spec that had it is refused, and so is never run changed.

use bytes::Bytes;
use helm_job_api::json::RESERVED_KEY;
use http::Response;
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use kube::client::DynBody;
use tower::BoxError;

#[derive(Default)]
pub(super) struct Defuser {
    /// How much of the key the text so far ends in.
    matched: usize,
}

impl Defuser {
    pub fn pass(&mut self, piece: Bytes) -> Bytes {
        if self.matched == 0 && !piece.contains(&b'$') {
            return piece;
        }
        let (key, mut piece) = (RESERVED_KEY.as_bytes(), Vec::from(piece));
        for byte in &mut piece {
            self.matched =
                if *byte == key[self.matched] { self.matched + 1 } else { usize::from(*byte == b'$') };
            if self.matched == key.len() {
                (*byte, self.matched) = (b'_', 0);
            }
        }
        piece.into()
    }
}

/// Whether a part of an answer had the key.
pub(super) fn was_in(text: &str) -> bool {
    text.contains(&RESERVED_KEY[..RESERVED_KEY.len() - 1])
}

pub fn defuse(answer: Response<Box<DynBody>>) -> Response<UnsyncBoxBody<Bytes, BoxError>> {
    let mut defuser = Defuser::default();
    answer.map(|body| body.map_frame(move |frame| frame.map_data(|piece| defuser.pass(piece))).boxed_unsync())
}
