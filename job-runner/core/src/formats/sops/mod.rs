//! Files that sops has encrypted, and their decryption with an age key.
//!
//! Each value is sealed with AES-GCM under the file's data key, with its path as associated data. `sops.mac` seals
//! a SHA-512 of all values in order, and `sops.age` holds the data key for each recipient.

mod tree;

use aes_gcm::{
    AesGcm, KeyInit,
    aead::{Aead, Payload, consts::U32},
    aes::Aes256,
};
use base64::prelude::*;
use helm_job_api::json::{Json, MapBuilder, Node, side_by_side};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};
use tree::Tree;

use super::{
    manifest::{each, text_at},
    yaml::{self, Build},
};

/// How each encrypted value starts.
pub const CIPHERTEXT: &str = "ENC[AES256_GCM,data:";
const METADATA: &str = "sops";

pub type Identity = Box<dyn age::Identity + Send + Sync>;

/// Whether a text may be, or hold a part of, an encrypted file.
pub fn has_ciphertext(text: &str) -> bool {
    text.contains(CIPHERTEXT)
}

/// What the documents that sops wrote together have in common. `None` unless it wrote this one.
pub fn mac_of(document: Node) -> Option<String> {
    document.get(METADATA)?.get("mac")?.to_text().filter(|mac| mac.starts_with(CIPHERTEXT))
}

/// The values of a document, still encrypted. `None` unless sops wrote it.
pub fn without_metadata(document: Node) -> Option<Json> {
    mac_of(document)?;
    let mut values = MapBuilder::default();
    for (key, value) in document.fields().filter(|(key, _)| key != METADATA) {
        values.insert(&key, &Json::of_part(value));
    }
    Some(values.finish())
}

/// The path of a value that nothing could decrypt any more. A whole encrypted document may be meant for the chart.
pub fn stray_ciphertext(node: Node) -> Option<String> {
    if !has_ciphertext(node.as_str()) || mac_of(node).is_some() {
        return None;
    }
    let of_fields =
        node.fields().filter_map(|(key, child)| Some(format!(".{key}{}", stray_ciphertext(child)?)));
    let of_items =
        node.items().zip(0..).filter_map(|(item, at)| Some(format!("[{at}]{}", stray_ciphertext(item)?)));
    let own = node.to_text().filter(|text| text.starts_with(CIPHERTEXT)).map(|_| String::new());
    own.into_iter().chain(of_fields).chain(of_items).next()
}

/// The part of a decrypted document that had been encrypted.
pub fn secret_part(encrypted: Node, plain: Node) -> Json {
    if !encrypted.is_map() || !plain.is_map() {
        return Json::of_part(plain);
    }
    let mut part = MapBuilder::default();
    for (key, before, after) in side_by_side(encrypted, plain) {
        if let Some((before, after)) = before.filter(|it| has_ciphertext(it.as_str())).zip(after) {
            part.insert(&key, &secret_part(before, after));
        }
    }
    part.finish()
}

/// The age keys in a key file, whatever else it holds, or the ssh key that it is. A passphrase cannot be asked for.
pub fn identities(text: &str) -> Vec<Identity> {
    let keys = text.split_whitespace().filter(|word| word.starts_with("AGE-SECRET-KEY-"));
    let of_age =
        keys.filter_map(|key| age::IdentityFile::from_buffer(key.as_bytes()).ok()?.into_identities().ok());
    let pem: String = text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let of_ssh = age::ssh::Identity::from_buffer(pem.as_bytes(), None).ok();
    of_age.flatten().chain(of_ssh.map(|key| Box::new(key) as Identity)).collect()
}

pub struct File {
    documents: Vec<Tree>,
    metadata: Value,
}

/// Decrypts values, and keeps the digest of them.
struct Opener {
    cipher: AesGcm<Aes256, U32>,
    digest: Sha512,
    digests_only_encrypted: bool,
}

impl Opener {
    /// The plaintext and the name of its type.
    fn open<'t>(&self, sealed: &'t str, associated: &str) -> Option<(Vec<u8>, &'t str)> {
        let (data, rest) = sealed.strip_prefix(CIPHERTEXT)?.strip_suffix(']')?.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, kind) = rest.split_once(",type:")?;
        let [data, nonce, tag] = [data, nonce, tag].map(|text| BASE64_STANDARD.decode(text).ok());
        let payload = Payload { msg: &[data?, tag?].concat(), aad: associated.as_bytes() };
        Some((self.cipher.decrypt(nonce?.as_slice().try_into().ok()?, payload).ok()?, kind))
    }

    fn note_plain(&mut self, value: &Value) {
        match value {
            _ if self.digests_only_encrypted => {}
            Value::String(text) => self.digest.update(text),
            Value::Bool(holds) => self.digest.update(if *holds { "True" } else { "False" }),
            Value::Number(number) if number.is_f64() => {
                self.digest.update(number.as_f64().unwrap_or_default().to_string());
            }
            Value::Number(number) => self.digest.update(number.to_string()),
            _ => {}
        }
    }

    /// `None` for a comment, which sops makes an item of its list.
    fn leaf(&mut self, value: Value, path: &str) -> Result<Option<Value>, String> {
        let Some(sealed) = value.as_str().filter(|text| text.starts_with(CIPHERTEXT)) else {
            self.note_plain(&value);
            return Ok(Some(value));
        };
        let damaged = || {
            format!(
                "the value at `{}` is damaged, or was moved",
                path.trim_end_matches(':').replace(':', ".")
            )
        };
        let (bytes, kind) = self.open(sealed, path).ok_or_else(damaged)?;
        if kind == "comment" {
            return Ok(None);
        }
        self.digest.update(&bytes);
        let text =
            String::from_utf8(bytes).map_err(|_| "it holds bytes that are not UTF-8 text".to_owned())?;
        Ok(Some(if ["int", "float", "bool"].contains(&kind) { yaml::resolve(&text)? } else { text.into() }))
    }

    fn walk(&mut self, tree: Tree, path: &str) -> Result<Option<Value>, String> {
        match tree {
            Tree::Scalar(value) => self.leaf(value, path),
            Tree::Items(items) => {
                let opened = items.into_iter().filter_map(|item| self.walk(item, path).transpose());
                opened.collect::<Result<_, _>>().map(Some)
            }
            Tree::Fields(fields) => {
                let mut opened = serde_json::Map::new();
                for (key, child) in fields {
                    let value = self.walk(child, &format!("{path}{key}:"))?.unwrap_or_default();
                    if key == "<<" && (value.is_object() || value.is_array()) {
                        value
                            .into_items()
                            .into_iter()
                            .rev()
                            .for_each(|source| _ = source.merge_into(&mut opened));
                    } else {
                        opened.insert(key, value);
                    }
                }
                Ok(Some(opened.into()))
            }
        }
    }
}

impl File {
    pub fn parse(text: &str) -> Result<Self, yaml::Error> {
        let (mut documents, mut metadata) = (yaml::documents_as::<Tree>(text)?, Value::Null);
        for document in &mut documents {
            let Tree::Fields(fields) = document else { continue };
            for (_, found) in fields.extract_if(.., |(key, _)| key == METADATA) {
                metadata = found.into_value();
            }
        }
        Ok(Self { documents, metadata })
    }

    /// With several key groups, each holds only a share of the data key.
    fn age_entries(&self) -> impl Iterator<Item = &Value> {
        let only_group = self.metadata["key_groups"].as_array().filter(|groups| groups.len() == 1);
        each(&only_group.map_or(&self.metadata, |groups| &groups[0])["age"])
    }

    pub fn age_recipients(&self) -> Vec<&str> {
        self.age_entries().map(|entry| text_at(entry, "/recipient")).collect()
    }

    pub fn data_key(&self, identities: &[Identity]) -> Option<Vec<u8>> {
        self.age_entries().find_map(|entry| {
            let armored = age::armor::ArmoredReader::new(text_at(entry, "/enc").as_bytes());
            let identities = identities.iter().map(|identity| identity.as_ref() as &dyn age::Identity);
            let mut key = Vec::new();
            let mut reader = age::Decryptor::new_buffered(armored).ok()?.decrypt(identities).ok()?;
            std::io::Read::read_to_end(&mut reader, &mut key).ok().map(|_| key)
        })
    }

    /// Without `is_whole`, only each value is authenticated, and not that they are all there.
    pub fn decrypt(self, data_key: &[u8], is_whole: bool) -> Result<Vec<Json>, String> {
        let cipher = AesGcm::new_from_slice(data_key).map_err(|_| "its data key is damaged")?;
        let digests_only_encrypted = self.metadata["mac_only_encrypted"] == true;
        let mut opener = Opener { cipher, digest: Sha512::new(), digests_only_encrypted };
        if digests_only_encrypted {
            opener.digest.update(Sha256::digest(METADATA));
        }
        let open = |tree| Ok(Json::from(&opener.walk(tree, "")?.unwrap_or_default()));
        let documents = self.documents.into_iter().map(open).collect::<Result<_, String>>()?;
        let mac = opener.open(text_at(&self.metadata, "/mac"), text_at(&self.metadata, "/lastmodified"));
        if is_whole
            && mac.is_none_or(|(mac, _)| mac != hex::encode_upper(opener.digest.finalize()).as_bytes())
        {
            return Err("its MAC does not match, so it was edited, merged or reordered without sops".into());
        }
        Ok(documents)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const SEALED: &str = "ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]";

    #[test]
    fn ciphertext_is_stray_only_without_its_metadata() {
        let stray = |value: Value| stray_ciphertext(Json::from(&value).node());
        assert_eq!(stray(json!({"a": [1, {"b": SEALED}]})).as_deref(), Some(".a[1].b"));
        assert_eq!(stray(json!({"objects": [{"b": SEALED, "sops": {"mac": SEALED}}]})), None);
        assert_eq!(stray(json!({"file": format!("b: {SEALED}"), "sops": {"enabled": true}})), None);
    }

    #[test]
    fn only_what_was_encrypted_is_secret() {
        let encrypted =
            Json::from(&json!({"db": {"host": "h", "password": SEALED}, "sops": {"mac": SEALED}}));
        let plain = Json::from(&json!({"db": {"host": "h", "password": "p"}}));
        assert_eq!(secret_part(encrypted.node(), plain.node()).as_str(), r#"{"db":{"password":"p"}}"#);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_forged_value_decrypts(parts in proptest::array::uniform3("[A-Z,=]{0,44}"), document in crate::testing::any_value()) {
            let [data, nonce, tag] = parts;
            let forged = format!("{CIPHERTEXT}{data},iv:{nonce},tag:{tag},type:int]");
            let text = yaml::to_string(&json!({"a": document, "b": forged, "sops": {"mac": SEALED}}));
            let problem = File::parse(&text).unwrap().decrypt(&[0; 32], false).unwrap_err();
            prop_assert!(problem.starts_with("the value at `b`"), "{}", problem);
        }
    }
}
