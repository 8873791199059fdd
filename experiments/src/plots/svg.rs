//! The plots of the experiments, as SVG.

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;
use waitless_ir::{Error, Result};

const WIDTH: u32 = 760;
const FONT: (&str, u32) = ("sans-serif", 16);
const COLOURS: [RGBColor; 8] = [
    RGBColor(36, 99, 201),
    RGBColor(201, 87, 26),
    RGBColor(27, 138, 90),
    RGBColor(138, 63, 194),
    RGBColor(120, 128, 140),
    RGBColor(176, 144, 42),
    RGBColor(194, 47, 120),
    RGBColor(58, 175, 200),
];

type Drawn = std::result::Result<(), Box<dyn std::error::Error>>;

/// A named run of points.
pub type Series = (String, Vec<(f64, f64)>);

fn svg(height: u32, draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn) -> Result<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (WIDTH, height)).into_drawing_area();
    let drawn = area.fill(&WHITE).map_err(Into::into).and_then(|()| draw(&area)).and_then(|()| Ok(area.present()?));
    drop(area);
    drawn.map(|()| text).map_err(|error| Error::new(format!("cannot draw the plot: {error}")))
}

fn span(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (low, high) = values.minmax().into_option().unwrap_or((0.0, 1.0));
    let margin = (high - low).max(1e-3) * 0.04;
    low - margin..high + margin
}

/// Lines through points. With `is_log`, both axes are logarithmic.
pub fn lines(axes: [&str; 2], is_log: bool, series: &[Series]) -> Result<String> {
    let scale = |value: f64| if is_log { value.log10() } else { value };
    let label = |value: &f64| match if is_log { 10f64.powf(*value) } else { *value } {
        value if value.abs() >= 10.0 || value == 0.0 => format!("{value:.0}"),
        value => format!("{value:.2}"),
    };
    let points = || series.iter().flat_map(|it| &it.1);
    svg(380, |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin(14).x_label_area_size(48).y_label_area_size(70);
        let mut chart =
            builder.build_cartesian_2d(span(points().map(|it| scale(it.0))), span(points().map(|it| scale(it.1))))?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(axes[0]).y_desc(axes[1]).label_style(FONT).max_light_lines(0).x_labels(7).y_labels(7);
        mesh.x_label_formatter(&label).y_label_formatter(&label).draw()?;
        for ((name, points), colour) in series.iter().zip(COLOURS.iter().cycle()) {
            let line = LineSeries::new(points.iter().map(|it| (scale(it.0), scale(it.1))), colour.stroke_width(2));
            let drawn = chart.draw_series(line.point_size(if points.len() < 20 { 3 } else { 0 }))?;
            drawn.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
        }
        let position = if is_log { SeriesLabelPosition::UpperLeft } else { SeriesLabelPosition::LowerRight };
        Ok(chart.configure_series_labels().position(position).label_font(FONT).background_style(WHITE).draw()?)
    })
}

/// One bar for each name, made of the parts that `parts` names.
pub fn bars(axis: &str, parts: &[&str], bars: &[(String, Vec<f64>)]) -> Result<String> {
    let count = bars.len();
    svg(110 + 30 * count as u32, |area| {
        let mut builder = ChartBuilder::on(area);
        builder.margin(14).margin_top(40).x_label_area_size(48).y_label_area_size(260);
        let totals = bars.iter().map(|bar| bar.1.iter().sum()).chain([0.0]);
        let mut chart = builder.build_cartesian_2d(span(totals), (0..count.saturating_sub(1)).into_segmented())?;
        let name = |row: &SegmentValue<usize>| match row {
            SegmentValue::CenterOf(row) if *row < count => bars[count - 1 - row].0.clone(),
            _ => String::new(),
        };
        chart
            .configure_mesh()
            .disable_y_mesh()
            .light_line_style(TRANSPARENT)
            .x_desc(axis)
            .label_style(FONT)
            .x_labels(7)
            .y_labels(count + 1)
            .y_label_formatter(&name)
            .draw()?;
        let mut key = 60;
        for ((part, name), colour) in parts.iter().enumerate().zip(COLOURS.iter().cycle()) {
            let piece = |(row, bar): (usize, &(String, Vec<f64>))| {
                let start: f64 = bar.1[..part].iter().sum();
                let mut piece = Rectangle::new(
                    [(start, SegmentValue::Exact(row)), (start + bar.1[part], SegmentValue::Exact(row + 1))],
                    colour.filled(),
                );
                piece.set_margin(5, 5, 0, 0);
                piece
            };
            chart.draw_series(bars.iter().rev().enumerate().map(piece))?;
            if parts.len() > 1 {
                area.draw(&Rectangle::new([(key, 14), (key + 12, 26)], colour.filled()))?;
                area.draw(&Text::new(*name, (key + 17, 14), FONT))?;
                key += 34 + 7 * name.len() as i32;
            }
        }
        Ok(())
    })
}

/// A table of coloured cells, each the number of one of three `states`. A row has a name, and a remark on its right.
pub fn grid(states: &[&str; 3], columns: &[String], rows: &[([String; 2], Vec<usize>)]) -> Result<String> {
    const LEFT: i32 = 215;
    const TOP: i32 = 62;
    const HEIGHT: i32 = 20;
    let (colours, small) = ([COLOURS[0], COLOURS[1], RGBColor(232, 234, 238)], (FONT.0, 15));
    let width = (WIDTH as i32 - LEFT - 125) / columns.len().max(1) as i32;
    svg((TOP + HEIGHT * rows.len() as i32 + 8) as u32, |area| {
        for (x, (state, colour)) in (LEFT..).step_by(140).zip(states.iter().zip(colours)) {
            area.draw(&Rectangle::new([(x, 12), (x + 12, 24)], colour.filled()))?;
            area.draw(&Text::new(*state, (x + 17, 12), small))?;
        }
        let lefts = || (LEFT..).step_by(width as usize);
        let heads = [(8, "LLVM release"), (WIDTH as i32 - 117, "found by")];
        for (x, name) in lefts().map(|x| x + width / 2 - 8).zip(columns.iter().map(String::as_str)).chain(heads) {
            area.draw(&Text::new(name, (x, TOP - 18), small))?;
        }
        for (y, (names, cells)) in (TOP..).step_by(HEIGHT as usize).zip(rows) {
            for (x, name) in heads.iter().map(|it| it.0).zip(names) {
                area.draw(&Text::new(name.as_str(), (x, y + 3), small))?;
            }
            for (x, &cell) in lefts().zip(cells) {
                area.draw(&Rectangle::new([(x, y), (x + width - 2, y + HEIGHT - 2)], colours[cell].filled()))?;
            }
        }
        Ok(())
    })
}

/// Panels of points on logarithmic axes, one above the other, each with the line on which both figures agree.
pub fn agreement(axes: [&str; 2], panels: &[(&str, Vec<Series>)]) -> Result<String> {
    let names = panels.iter().flat_map(|(_, series)| series).map(|(name, _)| name).unique().collect_vec();
    svg(440 * panels.len() as u32, |area| {
        for (at, (area, (title, series))) in area.split_evenly((panels.len(), 1)).iter().zip(panels).enumerate() {
            let values = series.iter().flat_map(|it| &it.1).flat_map(|&(x, y)| [x.max(1.0), y.max(1.0)]);
            let (low, high) = values.minmax().into_option().map_or((1.0, 10.0), |(low, high)| (low / 1.5, high * 1.5));
            let mut builder = ChartBuilder::on(area);
            builder.caption(title, FONT).margin(14).margin_right(40).x_label_area_size(48).y_label_area_size(84);
            let mut chart = builder.build_cartesian_2d((low..high).log_scale(), (low..high).log_scale())?;
            let (mut mesh, label) = (chart.configure_mesh(), |value: &f64| format!("{value:.0}"));
            mesh.x_desc(axes[0]).y_desc(axes[1]).label_style(FONT).max_light_lines(0).x_labels(6).y_labels(6);
            mesh.x_label_formatter(&label).y_label_formatter(&label).draw()?;
            chart.draw_series(LineSeries::new([(low, low), (high, high)], BLACK))?;
            for (name, points) in series {
                let colour = COLOURS[names.iter().position(|&it| it == name).unwrap_or(0) % COLOURS.len()];
                let dot = |&(x, y): &(f64, f64)| Circle::new((x.max(1.0), y.max(1.0)), 4, colour.mix(0.7).filled());
                chart
                    .draw_series(points.iter().map(dot))?
                    .label(name)
                    .legend(move |at| Circle::new(at, 4, colour.filled()));
            }
            if at == 0 {
                chart
                    .configure_series_labels()
                    .position(SeriesLabelPosition::UpperLeft)
                    .label_font(FONT)
                    .background_style(WHITE)
                    .draw()?;
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_kinds_of_plot_show_their_names_as_text() {
        let bars = super::bars("time", &["a", "b"], &[("x<y".into(), vec![1.0, 2.0]), ("z".into(), vec![0.0, 1.0])]);
        let lines = super::lines(["size", "time"], true, &[("x<y".into(), vec![(1.0, 1.0), (10.0, 5.0)])]);
        assert!([bars, lines].into_iter().all(|svg| svg.unwrap().contains("x&lt;y")));
    }
}
