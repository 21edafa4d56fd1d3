//! Every kind of source and sink that a job can rebuild.

use std::sync::Arc;

use ytferry_connectors::archive::{PartSource, PartWriter};
use ytferry_connectors::cypress::{NodeSource, StagedPart};
use ytferry_connectors::database::SharedRange;
use ytferry_connectors::files::{FileSource, FileWriter};
use ytferry_engine::pipeline::TRANSCODED_RECIPE;
use ytferry_engine::remote::{Kit, RangeWriter, Recipe};
use ytferry_engine::{Error, Result, Run, Source};

use crate::load::Shaped;
use crate::transforms::TablePlan;

pub struct Workshop<'a> {
    pub kit: &'a Kit,
    /// Of one range.
    pub run: &'a Run,
}

impl Workshop<'_> {
    pub async fn source(&self, recipe: &Recipe) -> Result<Arc<dyn Source>> {
        let (kit, retry) = (self.kit, &self.run.retry);
        Ok(match recipe.kind.as_str() {
            NodeSource::RECIPE => Arc::new(NodeSource::rebuild(recipe, kit, retry).await?),
            PartSource::RECIPE => Arc::new(PartSource::rebuild(recipe, kit, retry).await?),
            FileSource::RECIPE => Arc::new(FileSource::rebuild(recipe, kit, retry).await?),
            SharedRange::RECIPE => Arc::new(SharedRange::rebuild(recipe, kit)?),
            TRANSCODED_RECIPE => {
                let (input, plan): (Recipe, Recipe) = recipe.fields()?;
                let input = Box::pin(self.source(&input)).await?;
                Box::pin(TablePlan::rebuild(&plan, kit, self.run)).await?.wrap_in_job(input)
            }
            Shaped::RECIPE => {
                let (transcoded, shaping): (Recipe, _) = recipe.fields()?;
                let (input, plan): (Recipe, Recipe) = transcoded.fields()?;
                let (input, plan) =
                    (Box::pin(self.source(&input)).await?, Box::pin(TablePlan::rebuild(&plan, kit, self.run)).await?);
                Arc::new(Shaped::rebuild(shaping, plan, input, self.run).await?)
            }
            _ => return Err(unknown(recipe)),
        })
    }

    pub async fn writer(&self, recipe: &Recipe) -> Result<Box<dyn RangeWriter>> {
        let (kit, retry) = (self.kit, &self.run.retry);
        Ok(match recipe.kind.as_str() {
            PartWriter::RECIPE => Box::new(PartWriter::rebuild(recipe, kit, retry).await?),
            FileWriter::RECIPE => Box::new(FileWriter::rebuild(recipe, kit, retry).await?),
            StagedPart::RECIPE => Box::new(StagedPart::rebuild(recipe, kit, retry).await?),
            _ => return Err(unknown(recipe)),
        })
    }
}

fn unknown(recipe: &Recipe) -> Error {
    Error::failed(format!("the job's binary does not know a {}", recipe.kind))
        .with_hint("the executor's `binary` must be built from the same source as this ytferry")
}
