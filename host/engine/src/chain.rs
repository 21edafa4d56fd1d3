use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use crate::remote::{Kit, Recipe};
use crate::{Context, Error, Extent, Payload, Result, Source, Unit};

/// The ranges of several sources of one unit, one source after another.
pub fn chain(sources: Vec<Arc<dyn Source>>) -> Arc<dyn Source> {
    if let [only] = &sources[..] {
        return only.clone();
    }
    let ends = sources.iter().scan(0, |end, source| {
        *end += source.range_count();
        Some(*end)
    });
    Arc::new(Chain { ends: ends.collect(), sources })
}

struct Chain {
    sources: Vec<Arc<dyn Source>>,
    /// The number after each source's last range.
    ends: Vec<u64>,
}

impl Chain {
    fn locate(&self, index: u64) -> Option<(&dyn Source, u64)> {
        let position = self.ends.partition_point(|end| *end <= index);
        let source = self.sources.get(position)?;
        Some((&**source, index + source.range_count() - self.ends[position]))
    }
}

#[async_trait]
impl Source for Chain {
    fn name(&self) -> String {
        format!("{} inputs", self.sources.len())
    }

    fn unit(&self) -> Unit {
        self.sources.first().map_or(Unit::Rows, |source| source.unit())
    }

    fn range_count(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn extent(&self, index: u64) -> Extent {
        Extent { span: None, bytes: self.locate(index).map_or(0, |(source, index)| source.extent(index).bytes) }
    }

    fn stream_memory(&self) -> u64 {
        self.sources.iter().map(|source| source.stream_memory()).max().unwrap_or(0)
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let (source, index) = self.locate(index).ok_or_else(|| Error::failed("no such range"))?;
        source.recipe(index, kit).await
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let (source, index) = self.locate(index).ok_or_else(|| Error::failed("no such range"))?;
        let name = source.name();
        let Payload { blocks, count } = source.read(index).await.context(&name)?;
        Ok(Payload { blocks: blocks.map_err(move |error| error.context(&name)).boxed(), count })
    }
}
