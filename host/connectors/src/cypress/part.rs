//! One range's node in a staging directory, written by this process or by a job.

use async_trait::async_trait;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, RangeWriter, Recipe};
use ytferry_engine::{Payload, Result, Retry};
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::Node;
use ytferry_yt::{Client, PackedClient, Placement, code};

use super::NodeKind;
use super::sink::{STREAM_MEMORY, check_length, outlast_lock, upload};

pub struct StagedPart {
    pub(super) client: Client,
    pub(super) path: Path,
    pub(super) template: Path,
    pub(super) kind: NodeKind,
    /// In which a table's rows arrive.
    pub(super) format: Node,
    /// The launcher's transaction. A job is killed without notice, and its own has to end with that one.
    pub(super) launcher: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Packed {
    client: PackedClient,
    path: Path,
    template: Path,
    kind: String,
    format: Node,
    launcher: Option<String>,
}

impl StagedPart {
    pub const RECIPE: &str = "staged part";

    pub(super) fn recipe(self, index: u64, kit: &Kit) -> Result<Recipe> {
        let Self { client, path, template, kind, format, launcher } = self;
        let (client, kind) = (client.pack(kit)?, kind.type_name().to_owned());
        Recipe::new(Self::RECIPE, index, &Packed { client, path, template, kind, format, launcher })
    }

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let Packed { client, path, template, kind, format, launcher } = recipe.fields()?;
        let kind = NodeKind::from_type(&kind);
        Ok(Self { client: client.unpack(kit, retry).await?, path, template, kind, format, launcher })
    }
}

#[async_trait]
impl RangeWriter for StagedPart {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn write(&self, _index: u64, payload: Payload) -> Result<()> {
        let Self { client, path, template, kind, format, launcher } = self;
        let transaction = client.start_dependent_transaction("stage a range", launcher.as_deref()).await?;
        let stored = async {
            match transaction.copy(template, path, Placement::NEW, &["account"]).await {
                Ok(_) => upload(&transaction, &RichPath::from(path), kind, format, payload.blocks).await?,
                // It may be being published, so it stays. Reading the range again gives the count to check it by.
                Err(error) if error.has_code(code::ALREADY_EXISTS) => {
                    payload.blocks.try_for_each(async |_| Ok(())).await?;
                }
                Err(error) => return Err(error),
            }
            check_length(&transaction, path, kind, payload.count.settled()?).await
        };
        transaction.finish(stored.await).await.map_err(outlast_lock)
    }
}
