#!/bin/bash
while IFS=, read -r id promised delivered; do
    if [[ -z $delivered ]]; then
        echo "$id" >>open.txt
    elif [[ $delivered > $promised ]]; then
        echo "$id" >>late.txt
    fi
done < <(tail -n +2 orders.csv | sort -n)
