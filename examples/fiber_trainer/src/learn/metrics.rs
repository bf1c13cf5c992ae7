//! A row for each step, as CSV and as a plot.

use std::{path::Path, time::Duration};

use anyhow::Result;
use plotters::prelude::*;
use serde::{Deserialize, Serialize};

use super::learner::Update;
use crate::save::save;

/// The most points of a plotted line. Each is the mean of its steps.
const PLOT_POINTS: usize = 200;

#[derive(Default)]
pub struct Metrics(Vec<Row>);

#[derive(Serialize, Deserialize)]
struct Row {
    step: u32,
    loss: f32,
    offset_loss: f32,
    hazard_loss: f32,
    gradient_norm: f32,
    learning_rate: f32,
    seconds: f32,
    data_wait_seconds: f32,
}

impl Metrics {
    pub fn steps(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn push(&mut self, update: &Update, time: Duration, wait: Duration) {
        self.0.push(Row {
            step: self.steps() + 1,
            loss: update.loss(),
            offset_loss: update.offset_loss,
            hazard_loss: update.hazard_loss,
            gradient_norm: update.gradient_norm,
            learning_rate: update.learning_rate as f32,
            seconds: time.as_secs_f32(),
            data_wait_seconds: wait.as_secs_f32(),
        });
    }

    /// Steps per second, and the share of their time spent waiting for data, after the first `skipped`.
    pub fn pace(&self, skipped: usize) -> (f64, f64) {
        let rows = &self.0[skipped..];
        let total = |field: fn(&Row) -> f32| rows.iter().map(field).map(f64::from).sum::<f64>();
        let seconds = total(|row| row.seconds);
        (rows.len() as f64 / seconds, total(|row| row.data_wait_seconds) / seconds)
    }

    pub fn from_csv(bytes: &[u8]) -> Result<Self> {
        Ok(Self(csv::Reader::from_reader(bytes).deserialize().collect::<csv::Result<_>>()?))
    }

    pub fn to_csv(&self) -> Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        self.0.iter().try_for_each(|row| writer.serialize(row))?;
        Ok(writer.into_inner()?)
    }

    /// Writes metrics.csv and loss.svg.
    pub fn save(&self, folder: &Path) -> Result<()> {
        save(&folder.join("metrics.csv"), &self.to_csv()?)?;
        save(&folder.join("loss.svg"), self.plot()?.as_bytes())
    }

    fn plot(&self) -> Result<String> {
        let line = |field: fn(&Row) -> f32| {
            let mean = |rows: &[Row]| {
                (rows[rows.len() - 1].step, rows.iter().map(field).sum::<f32>() / rows.len() as f32)
            };
            Vec::from_iter(self.0.chunks(self.0.len().div_ceil(PLOT_POINTS).max(1)).map(mean))
        };
        let lines = [
            ("loss", BLACK, line(|row| row.loss)),
            ("offsets", RGBColor(230, 120, 20), line(|row| row.offset_loss)),
            ("hazards", RGBColor(60, 110, 200), line(|row| row.hazard_loss)),
        ];
        let top = lines.iter().flat_map(|line| &line.2).fold(0.1f32, |top, point| top.max(point.1));

        let mut svg = String::new();
        {
            let page = SVGBackend::with_string(&mut svg, (800, 450)).into_drawing_area();
            page.fill(&WHITE)?;
            let mut chart = ChartBuilder::on(&page)
                .margin(15)
                .x_label_area_size(35)
                .y_label_area_size(40)
                .build_cartesian_2d(0..self.steps().max(1), 0.0..1.05 * top)?;
            chart.configure_mesh().light_line_style(TRANSPARENT).x_desc("step").draw()?;
            for (name, colour, points) in lines {
                let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour);
                chart.draw_series(LineSeries::new(points, colour))?.label(name).legend(key);
            }
            chart
                .configure_series_labels()
                .position(SeriesLabelPosition::UpperRight)
                .background_style(WHITE)
                .draw()?;
            page.present()?;
        }
        Ok(svg)
    }
}
