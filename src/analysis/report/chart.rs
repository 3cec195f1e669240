//! Plots, as inline SVG. The SVG is not escaped again, so only numbers and fixed words may go into it.

use std::error::Error;
use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

const SIZE: (u32, u32) = (480, 300);
/// Told apart with any kind of colour vision (Okabe and Ito).
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Dots,
    Line,
    JoinedDots,
    /// Each starts at its `x`, and is this wide.
    Bars(f64),
}

pub struct Series {
    pub name: &'static str,
    pub mark: Mark,
    pub colour: usize,
    pub points: Vec<(f64, f64)>,
}

pub struct Axis {
    pub title: &'static str,
    /// Not empty, and of an ordinary magnitude: the library finds no ticks for a very short one.
    pub range: Range<f64>,
    /// What a tick says.
    pub label: Box<dyn Fn(f64) -> String>,
}

pub struct Chart {
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

impl Chart {
    pub fn render(&self) -> Markup {
        let mut svg = String::new();
        let drawn = self.draw(&mut svg);
        let named = self.series.iter().filter(|series| !series.name.is_empty() && !series.points.is_empty());
        html! {
            figure role="img" aria-label={ (self.y.title) " against " (self.x.title) } {
                @match drawn {
                    Ok(()) => (PreEscaped(svg)),
                    Err(error) => p { "The plot could not be drawn: " (error) },
                }
                figcaption {
                    @for series in named {
                        @let RGBColor(red, green, blue) = COLOURS[series.colour];
                        span {
                            b style={ "color: rgb(" (red) "," (green) "," (blue) ")" } {
                                @if series.mark == Mark::Line { "—" } @else { "●" }
                            }
                            " " (series.name)
                        }
                    }
                }
            }
        }
    }

    fn draw(&self, svg: &mut String) -> Result<(), Box<dyn Error>> {
        let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .margin_right(24)
            .x_label_area_size(40)
            .y_label_area_size(68)
            .build_cartesian_2d(self.x.range.clone(), self.y.range.clone())?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .axis_style(BLACK.mix(0.4))
            .label_style(("sans-serif", 15))
            .x_desc(self.x.title)
            .y_desc(self.y.title)
            .x_labels(7)
            .y_labels(7)
            .x_label_formatter(&|&x| (self.x.label)(x))
            .y_label_formatter(&|&y| (self.y.label)(y))
            .draw()?;
        for Series { mark, colour, points, .. } in &self.series {
            let points = || points.iter().copied().filter(|(x, y)| x.is_finite() && y.is_finite());
            let colour = COLOURS[*colour];
            if matches!(mark, Mark::Line | Mark::JoinedDots) {
                chart.draw_series([PathElement::new(points().collect::<Vec<_>>(), colour.stroke_width(2))])?;
            }
            if matches!(mark, Mark::Dots | Mark::JoinedDots) {
                chart.draw_series(points().map(|point| Circle::new(point, 4, colour.filled())))?;
            }
            if let Mark::Bars(width) = mark {
                let bar = |(x, y)| Rectangle::new([(x + 0.06 * width, 0.0), (x + 0.94 * width, y)], colour.filled());
                chart.draw_series(points().filter(|&(_, y)| y > 0.0).map(bar))?;
            }
        }
        Ok(area.present()?)
    }
}
