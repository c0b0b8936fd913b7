"""An Airflow DAG for each file in include/experiments/."""

from wattrun.airflow.discovery import experiment_dags, experiments_folder

for dag in experiment_dags(experiments_folder(__file__)):
    globals()[f"dag_{dag.dag_id}"] = dag
