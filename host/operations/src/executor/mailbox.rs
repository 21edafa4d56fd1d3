//! The expiring directory through which the launcher and its jobs talk.
//!
//! ```text
//! inboxes/COOKIE/TASK   a task, until the launcher has its outcome or calls it off
//! news/NAME             a job's latest heartbeat, or an outcome that the launcher has yet to read
//! ```
//!
//! It lies in `//tmp`, which everyone can write and few may make private. A task tells a job where to send data and
//! tokens, so every letter is encrypted and authenticated with a key that travels only in `secure_vault`.

use std::time::Duration;

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Format, Map, Node};
use ytferry_model::{BString, ByteSlice, map};
use ytferry_yt::{Client, Placement};

use super::plan::{News, Task};

const PARENT: &str = "//tmp";
const LETTER: &str = "letter";
/// Counted from the launcher's last look at the directory itself, which the jobs never touch.
const LIFETIME: Duration = Duration::from_secs(3600);
pub const TOUCH_EVERY: Duration = Duration::from_secs(60);

pub struct Mailbox {
    client: Client,
    pub address: Path,
    key: LessSafeKey,
}

pub fn random<const LENGTH: usize>() -> Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(Error::failed)
}

impl Mailbox {
    pub async fn create(client: &Client, key: &[u8]) -> Result<Self> {
        let path = Path::new(PARENT).child(format!("ytferry-jobs-{:032x}", u128::from_le_bytes(random()?)));
        let attributes = map! { "expiration_timeout" => LIFETIME.as_millis() as i64 };
        let address = Path::object(&client.create("map_node", &path, attributes, Placement::NEW).await?);
        for name in ["inboxes", "news"] {
            client.create("map_node", &address.child(name), Map::new(), Placement::NEW).await?;
        }
        Self::open(client.clone(), address, key)
    }

    pub fn open(client: Client, address: Path, key: &[u8]) -> Result<Self> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, key).map_err(|_| Error::failed("the vault's key is damaged"))?;
        Ok(Self { client, address, key: LessSafeKey::new(key) })
    }

    pub async fn touch(&self) -> Result<()> {
        self.client.get(&self.address.attribute("expiration_timeout")).await.map(drop)
    }

    /// This is what tells the jobs that there is no more work.
    pub fn remove(&self) -> impl Future<Output = Result<()>> + use<> {
        let (client, address) = (self.client.clone(), self.address.clone());
        async move { client.remove(&address).await }
    }

    pub async fn assign(&self, cookie: usize, id: u64, task: &Task) -> Result<()> {
        let name = id.to_string();
        self.post(&self.inbox(cookie), &name, task, Placement::REPLACE.with_parents()).await
    }

    pub async fn withdraw(&self, cookie: usize, id: u64) -> Result<()> {
        self.client.remove(&self.inbox(cookie).child(id.to_string())).await
    }

    pub async fn open_inbox(&self, cookie: usize) -> Result<()> {
        self.client.create("map_node", &self.inbox(cookie), Map::new(), Placement::KEEP_EXISTING).await.map(drop)
    }

    /// Oldest first.
    pub async fn task_ids(&self, cookie: usize) -> Result<Vec<u64>> {
        let listing = self.client.list(&self.inbox(cookie), &[]).await?;
        let mut ids: Vec<_> = listing.iter().filter_map(|(name, _)| name.to_str().ok()?.parse().ok()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn task(&self, cookie: usize, id: u64) -> Result<Task> {
        let name = id.to_string();
        self.unseal(name.as_bytes(), Some(&self.client.get(&self.inbox(cookie).child(&name).attribute(LETTER)).await?))
    }

    pub async fn announce(&self, news: &News) -> Result<()> {
        let name = match news {
            News::Heartbeat { cookie, .. } => format!("job-{cookie}"),
            News::Outcome { task, .. } => format!("task-{task}"),
        };
        self.post(&self.address.child("news"), &name, news, Placement::REPLACE).await
    }

    /// Each with its node's name and id. A heartbeat is a new node every time.
    pub async fn news(&self) -> Result<Vec<(BString, Option<Node>, News)>> {
        let read = |(name, mut attributes): (BString, Map)| {
            let news = self.unseal(&name, attributes.get(LETTER))?;
            Ok((name, attributes.remove("id"), news))
        };
        self.client.list(&self.address.child("news"), &["id", LETTER]).await?.into_iter().map(read).collect()
    }

    pub async fn discard(&self, name: BString) -> Result<()> {
        self.client.remove(&self.address.child("news").child(name)).await
    }

    fn inbox(&self, cookie: usize) -> Path {
        self.address.child("inboxes").child(cookie.to_string())
    }

    async fn post(&self, directory: &Path, name: &str, letter: &impl Serialize, placement: Placement) -> Result<()> {
        let (nonce, mut sealed) = (random::<NONCE_LEN>()?, yson::to_node(letter)?.to_bytes(Format::Binary));
        self.key
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut sealed)
            .map_err(|_| Error::failed("a letter is too long"))?;
        sealed.extend(nonce);
        let attributes = map! { LETTER => Node::bytes(sealed) };
        self.client.create("map_node", &directory.child(name), attributes, placement).await.map(drop)
    }

    fn unseal<T: DeserializeOwned>(&self, name: &[u8], letter: Option<&Node>) -> Result<T> {
        let open = || {
            let (sealed, nonce) = letter?.as_bytes()?.split_last_chunk()?;
            let mut bytes = sealed.to_vec();
            let plain = self.key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), &mut bytes);
            yson::parse(plain.ok()?).ok()
        };
        let foreign = || Error::failed(format!("something else has written into the jobs' directory {}", self.address));
        Ok(yson::from_node(&open().ok_or_else(foreign)?)?)
    }
}
