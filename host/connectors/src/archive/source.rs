use async_trait::async_trait;
use ytferry_archive::{Folder, Kind, Manifest, PackedFolder, Part, unpack};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Context, Count, Error, Extent, Payload, Result, Retry, Source, Unit, block};
use ytferry_model::yson::{self, Node};

const STREAM_MEMORY: u64 = 8 << 20;
/// For progress, when a manifest gives no size.
const TYPICAL_RATIO: u64 = 4;

/// The parts of one generation. A part's stream ends cleanly only if its hash is right.
pub struct ArchiveSource {
    pub folder: Folder,
    pub manifest: Manifest,
}

impl ArchiveSource {
    fn part(&self, index: u64) -> &Part {
        &self.manifest.parts[index as usize]
    }

    /// The rows of a table, or the bytes of anything else.
    pub fn length(&self) -> u64 {
        self.manifest.parts.last().map_or(0, |part| part.stop)
    }

    /// The value of a document.
    pub async fn value(&self, retry: &Retry) -> Result<Node> {
        let text = retry.run(|_| async { block::collect(self.read(0).await?.blocks).await }).await?;
        if text.len() as u64 != self.length() {
            return Err(Error::failed(format!("the document holds {} bytes instead of {}", text.len(), self.length())));
        }
        yson::parse(text).context("the document is damaged")
    }
}

#[async_trait]
impl Source for ArchiveSource {
    fn name(&self) -> String {
        self.folder.location.url()
    }

    fn unit(&self) -> Unit {
        if self.manifest.kind == Kind::Table { Unit::Rows } else { Unit::Bytes }
    }

    fn range_count(&self) -> u64 {
        self.manifest.parts.len() as u64
    }

    fn extent(&self, index: u64) -> Extent {
        let Part { object, start, stop } = self.part(index);
        let share = (stop - start) as f64 / self.length() as f64;
        let bytes = match self.manifest.data_size {
            0 => object.size.saturating_mul(TYPICAL_RATIO),
            whole => object.size.max((whole as f64 * share) as u64),
        };
        Extent { span: Some(*start..*stop), bytes }
    }

    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        read_part(&self.folder, &self.manifest.part_name(index), self.part(index)).await
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let (name, folder) = (self.manifest.part_name(index), self.folder.pack(kit).await?);
        Recipe::new(PartSource::RECIPE, 0, &(folder, name, self.part(index), self.unit(), self.extent(index)))
    }
}

async fn read_part(folder: &Folder, name: &str, part: &Part) -> Result<Payload> {
    let stored = folder.read_object(name, &part.object).await?;
    Ok(Payload { blocks: unpack(stored), count: Count::known(part.stop - part.start) })
}

/// One part of an [`ArchiveSource`], as a job reads it without the manifest.
pub struct PartSource {
    folder: Folder,
    name: String,
    part: Part,
    unit: Unit,
    extent: Extent,
}

impl PartSource {
    pub const RECIPE: &str = "archived part";

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let (folder, name, part, unit, extent): (PackedFolder, _, _, _, _) = recipe.fields()?;
        Ok(Self { folder: folder.unpack(kit, retry).await?, name, part, unit, extent })
    }
}

#[async_trait]
impl Source for PartSource {
    fn name(&self) -> String {
        self.folder.location.url()
    }

    fn unit(&self) -> Unit {
        self.unit
    }

    fn range_count(&self) -> u64 {
        1
    }

    fn extent(&self, _index: u64) -> Extent {
        self.extent.clone()
    }

    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn read(&self, _index: u64) -> Result<Payload> {
        read_part(&self.folder, &self.name, &self.part).await
    }
}
