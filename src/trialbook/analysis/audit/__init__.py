"""The five questions to ask of any score. Facts only: `report.pages.audit` words them."""
